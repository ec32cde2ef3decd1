//! A training that chooses its own parameters, on a trainer's device.

use std::time::Instant;

use super::booster::Trained;
use super::device::Placement;
use super::train::{CollectedInput, Trainer};
use crate::backend::train::TrainingData;
use crate::error::Result;
use crate::parallel::Pool;
use crate::search::Search;
use crate::search::fits::Resources;
use crate::train::input::TrainInput;
use crate::train::plan::TrainSetup;

impl Trainer {
    /// Searches for the best model of one shard's input, and fits it.
    pub(super) fn search(
        &self,
        setup: TrainSetup,
        CollectedInput { batches, leases: _leases, memory, _gpu }: CollectedInput,
    ) -> Result<Trained> {
        let (start, mut warnings, memory) = (Instant::now(), Vec::new(), &memory);
        Pool::new(self.threads)?.install(|| {
            let plan = self.plan(setup)?;
            let rows = plan.usable_rows(batches, memory, &mut warnings)?;
            let validation = self.validation.as_deref().unwrap_or_default();
            let (input, table) = TrainInput::read(plan, &rows, validation, memory, &mut warnings)?;
            let search = Search::new(&input, &table, self.grid.as_deref().unwrap_or_default())?;
            let (cpu_seconds, gpu_seconds) = search.expected_seconds();
            let device = self.device.for_input(&input.plan.setup.schema);
            let placement = device.place(cpu_seconds, gpu_seconds, &mut warnings)?;
            // A shard may have no rows to learn from.
            let quantise = |data: &TrainingData| match data.sketched_rows {
                0 => Placement::Cpu.quantise(data),
                _ => placement.quantise(data),
            };
            let (budget, cancel, prepared) = (self.budget, &self.cancel, start.elapsed());
            let resources = Resources { quantise: &quantise, budget, memory, cancel };
            let outcome = search.run(resources, self.on_round.clone())?;
            let seconds = [prepared, start.elapsed() - prepared].map(|it| it.as_secs_f64());
            Ok(Trained::new(outcome, placement.device(), seconds, &warnings))
        })
    }
}
