//! Many runs, side by side, with one process scan and one round of probes.

use std::collections::HashSet;

use super::Doctor;
use crate::base::Error;
use crate::model::{Report, Reports, SCHEMA_VERSION};
use crate::observe::{CommonScan, FoundRuns, Observer, Scope};
use crate::repairs::Consent;
use crate::sys::{interrupt, parallel, progress};

impl Doctor {
    pub(crate) fn diagnose_all(&self, found: FoundRuns) -> Result<Reports, Error> {
        self.examine_all(found, None)
    }

    /// Then repairs those that need it, one after the other.
    pub(crate) fn fix_all(&self, found: FoundRuns, consent: Consent<'_>) -> Result<Reports, Error> {
        self.examine_all(found, Some(consent))
    }

    fn examine_all(
        &self,
        found: FoundRuns,
        mut consent: Option<Consent<'_>>,
    ) -> Result<Reports, Error> {
        self.validate_selection()?;
        let (probed, scan) = (self.probe_targets()?, CommonScan::new());
        let examined: Vec<Result<_, Error>> = progress::during("examining the runs", || {
            parallel::map_waiting(found.iter().collect(), |(path, run)| match run {
                Err(cause) => Ok((Report::unexamined(path, cause), None)),
                Ok(run) => {
                    let environment = self.environment(run, probed.clone())?;
                    let observer = Observer::new(&*self.system, run, &self.options, environment);
                    let sharing = Observer { common_scan: Some(&scan), ..observer.clone() };
                    Ok((self.examine(&sharing, Scope::Everything)?, Some(observer)))
                }
            })
        });
        let mut runs = Vec::new();
        for result in examined {
            let (report, observer) = result?;
            let has_work =
                || !self.plan(&report, Scope::Everything, &mut HashSet::new()).is_empty();
            runs.push(
                match consent
                    .as_mut()
                    .zip(observer)
                    .filter(|_| has_work() && interrupt::check().is_ok())
                {
                    None => report,
                    Some((consent, observer)) => {
                        let in_run = |step: &String| format!("{step}, in {}", report.path);
                        let mut consent =
                            |plan: &[String]| consent(&plan.iter().map(in_run).collect::<Vec<_>>());
                        match self.repair(observer, Scope::Everything, &mut consent) {
                            // The repairs of the runs before it are still reported.
                            Err(Error::Interrupted(_))
                                if runs.iter().any(|run: &Report| !run.repairs.is_empty()) =>
                            {
                                report.clone()
                            }
                            repaired => repaired?,
                        }
                    }
                },
            );
        }
        let dependencies = Result::as_ref(&probed).cloned().unwrap_or_default();
        Ok(Reports { schema_version: SCHEMA_VERSION, runs, dependencies })
    }
}
