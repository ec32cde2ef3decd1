//! Callbacks and custom objectives that stop a training, or fail.

use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_gbdt::{CallbackError, CustomObjective, Device, Error, Flow, Model, Trainer};

use super::support::*;

on_every_device!(a_stopped_training_has_the_rounds_so_far, a_failure_reaches_the_caller_as_it_was,);

/// Squared error for some rounds, and then `end`.
struct Ending {
    rounds_left: AtomicUsize,
    end: fn() -> Result<Flow, CallbackError>,
}

impl CustomObjective for Ending {
    fn gradients(
        &self,
        labels: &[f64],
        scores: &[f64],
        out: &mut [(f64, f64)],
    ) -> Result<Flow, CallbackError> {
        match self.rounds_left.fetch_sub(1, Ordering::Relaxed) {
            0 => (self.end)(),
            _ => Mirrored(1).gradients(labels, scores, out),
        }
    }
}

fn of_rounds(device: Device, rounds: usize) -> Trainer {
    trainer(device, |p| {
        in_world(p, "y");
        set_metrics(p, &["mae"]);
        p.rounds = Some(rounds);
    })
}

fn a_stopped_training_has_the_rounds_so_far(device: Device) {
    let data = world(200, 1);
    let assert_same = |stopped: Trainer, short: Trainer| {
        let [stopped, short] = [stopped, short].map(|trainer| trainer.train([&data]).unwrap());
        assert_eq!((stopped.report.rounds, stopped.report.score), (3, short.report.score));
        assert_eq!(stopped.model.history(), short.model.history());
        assert_eq!(stopped.model.trees_table().unwrap(), short.model.trees_table().unwrap());
    };
    let at_three = |round| if round == 3 { Flow::Stop } else { Flow::Continue };
    assert_same(of_rounds(device, 50).on_round(move |it| at_three(it.round)), of_rounds(device, 3));
    let ending = |rounds: usize| Ending { rounds_left: rounds.into(), end: || Ok(Flow::Stop) };
    assert_same(
        of_rounds(device, 50).custom_objective(ending(3)),
        of_rounds(device, 3).custom_objective(Mirrored(1)),
    );

    let empty = of_rounds(device, 50).custom_objective(ending(0)).train([&data]).unwrap().model;
    assert_eq!(predict(&Model::from_bytes(&empty.to_bytes()).unwrap(), &data), [0.0; 200]);
}

fn a_failure_reaches_the_caller_as_it_was(device: Device) {
    let data = world(200, 1);
    let ending = Ending { rounds_left: 2.into(), end: || Err(std::fmt::Error.into()) };
    let failing = |round| if round < 2 { Ok(()) } else { Err(std::fmt::Error) };
    let trainers = [
        of_rounds(device, 50).custom_objective(ending),
        of_rounds(device, 50).on_round(move |it| failing(it.round)),
    ];
    for trainer in trainers {
        let Err(Error::Callback(error)) = trainer.train([&data]) else { panic!("no failure") };
        assert!(error.is::<std::fmt::Error>());
    }

    let dataset = of_rounds(device, 50).on_round(|_| Err::<(), _>("no")).dataset([&data]).unwrap();
    let mut booster = dataset.booster(params(|p| in_world(p, "y"))).unwrap();
    assert_eq!(booster.step().unwrap_err().to_string(), "no");
    assert!(booster.finish().unwrap_err().to_string().contains("has failed"));
}
