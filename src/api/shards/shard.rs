//! A shard's part: it reads its rows, and trains on them in step with the others.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::messages::{Ending, Report, Request, ScoreBits, Start, read, write};
use super::{Transport, folds};
use crate::api::booster::Trained;
use crate::api::model::Model;
use crate::api::train::{CollectedInput, IntoBatch, Trainer};
use crate::collective::journal::Journal;
use crate::collective::{Communicator, out_of_step};
use crate::cv::CrossValidation;
use crate::error::Result;
use crate::parallel::Pool;
use crate::train::report::Progress;

/// What the coordinator asks of a shard.
pub struct ShardRequest {
    transport: Arc<dyn Transport>,
    trainer: Trainer,
    folds: Option<CrossValidation>,
}

fn send(transport: &dyn Transport, report: &Report, rest: &[u8]) -> Result<()> {
    transport.send((write(report, rest).into(), None))
}

impl ShardRequest {
    /// Waits for the coordinator's request.
    pub fn receive(transport: Arc<dyn Transport>) -> Result<Self> {
        let message = transport.receive()?;
        let (Request { params, grid, folds, device, threads, memory_bytes }, init_model) =
            read(&message)?;
        let mut trainer = Trainer::new(params).device(device.parse()?).threads(threads);
        (trainer.grid, trainer.budget.memory_bytes) = (grid, memory_bytes);
        if !init_model.is_empty() {
            trainer = trainer.init_model(Model::from_bytes(init_model)?);
        }
        Ok(Self { transport, trainer, folds })
    }

    /// The trainer to give to [`train`](Self::train), once it has this machine's resources and
    /// this shard's validation rows.
    pub fn trainer(&self) -> Trainer {
        self.trainer.clone()
    }

    /// Trains on the `batches` of this `shard`, of which there is at least one, perhaps empty. After the
    /// first round, it calls `begun` with their count of rows.
    pub fn train(
        &self,
        shard: usize,
        trainer: Trainer,
        batches: impl IntoIterator<Item: IntoBatch>,
        begun: impl Fn(usize) + Send + Sync + 'static,
    ) -> Result<()> {
        let input = trainer.collect(batches)?;
        let all = input.batches.iter().chain(trainer.validation.iter().flatten());
        let rows = all.map(|batch| batch.num_rows()).sum();
        send(&*self.transport, &Report::Rows(rows), &[])?;
        let Some(shards) = self.join(shard)? else { return Ok(()) };

        let (transport, own, first) =
            (self.transport.clone(), shards.clone(), std::sync::Once::new());
        let trainer = trainer.on_round(move |&Progress { round, rounds, score }| {
            first.call_once(|| begun(rows));
            if own.rank() == 0 {
                let (score, traffic) = (score.map(ScoreBits::from), own.traffic());
                // A lost coordinator shows as a cancellation.
                send(&*transport, &Report::Round { round, rounds, score, traffic }, &[]).ok();
            }
        });
        let (ending, rest) = self.work(&trainer, input, &shards)?;
        let replayed_trees = shards.journal().map_or(0, Journal::replayed);
        let ending = Ending { traffic: shards.traffic(), replayed_trees, ..ending };
        send(&*self.transport, &Report::Done(ending), &rest)
    }

    /// Waits to hear which shards train. It gives this one's communicator, if it is among them.
    fn join(&self, shard: usize) -> Result<Option<Communicator>> {
        let message = self.transport.receive()?;
        let (Start { members, entries }, mut rest) = read(&message)?;
        let Ok(rank) = members.binary_search(&shard) else { return Ok(None) };
        // A lone shard has nobody to keep in step with, and is faster as one machine.
        if members.len() == 1 && entries.is_empty() {
            return Ok(Some(Communicator::default()));
        }
        let entry = |len| Some(message.slice_ref(rest.split_off(..len)?));
        let entries =
            entries.into_iter().map(entry).collect::<Option<_>>().ok_or_else(out_of_step)?;
        let transport = self.transport.clone();
        let record = move |position, entry: &[u8]| match rank {
            0 => send(&*transport, &Report::Tree(position), entry),
            _ => Ok(()),
        };
        let journal = Journal::new(entries, Box::new(record));
        Ok(Some(Communicator::over(self.transport.clone(), members, rank, journal)))
    }

    /// Does what was asked, and gives the last report with the bytes that follow it.
    fn work(
        &self,
        trainer: &Trainer,
        input: CollectedInput,
        shards: &Communicator,
    ) -> Result<(Ending, Vec<u8>)> {
        let is_first = shards.rank() == 0;
        if let Some(all) = &self.folds {
            let each = folds::reporter(&*self.transport, is_first);
            let fit = || trainer.fit_folds(all, input, shards.clone(), each);
            let fitted = Pool::new(trainer.threads)?.install(fit)?;
            let (device, warnings) = (fitted.device.to_string(), fitted.warnings);
            return Ok((Ending { device, warnings, ..Ending::default() }, Vec::new()));
        }
        let setup = trainer.setup_for(&input.batches, shards.clone())?;
        if !trainer.params.partition_by.is_empty() {
            let groups = trainer.train_groups(setup, input)?;
            return Ok((
                Ending { device: groups.device.to_string(), ..Ending::default() },
                groups.to_bytes(),
            ));
        }
        let Trained { model, report } = trainer.train_with(setup, input)?;
        let file = model.to_bytes();
        let ending = Ending {
            model_hash: xxh3_64(&file),
            validation_rows: report.validation_rows,
            rounds: report.rounds,
            score: report.score.map(ScoreBits::from),
            device: report.device.to_string(),
            seconds: [report.prepare_seconds, report.boost_seconds],
            warnings: report.warnings,
            ..Ending::default()
        };
        Ok((ending, if is_first { file } else { Vec::new() }))
    }
}
