//! Until a password has worked once, it is tried on one host at a time, so that a wrong password locks no account.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::SshError;

/// More than one, because a single host may be set up differently from the rest.
const MOST_REFUSALS: u8 = 2;

#[derive(Default)]
pub struct PasswordAttempts(RefCell<HashMap<String, Arc<Mutex<Record>>>>);

#[derive(Default)]
struct Record {
    has_worked: bool,
    refusals: u8,
    last_refusal: Option<SshError>,
}

/// Other logins with the same password wait until this is dropped.
pub struct PasswordAttempt(Option<OwnedMutexGuard<Record>>);

impl PasswordAttempts {
    /// If the password has been refused too often to try again, fails with the last refusal.
    pub async fn begin(&self, password: &str) -> Result<PasswordAttempt, SshError> {
        let record = self.0.borrow_mut().entry(password.to_owned()).or_default().clone();
        let record = record.lock_owned().await;
        match &record.last_refusal {
            _ if record.has_worked => Ok(PasswordAttempt(None)),
            Some(refusal) if record.refusals >= MOST_REFUSALS => Err(refusal.clone()),
            _ => Ok(PasswordAttempt(Some(record))),
        }
    }
}

impl PasswordAttempt {
    pub fn end<T>(self, outcome: &Result<T, SshError>) {
        let Some(mut record) = self.0 else { return };
        match outcome {
            Ok(_) => record.has_worked = true,
            Err(error) if error.is_refusal() => {
                (record.refusals, record.last_refusal) = (record.refusals + 1, Some(error.clone()))
            }
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn tries(outcomes: &[Result<(), SshError>]) -> usize {
        let (attempts, mut tried) = (PasswordAttempts::default(), 0);
        for outcome in outcomes {
            if let Ok(attempt) = attempts.begin("it").await {
                attempt.end(outcome);
                tried += 1;
            }
        }
        tried
    }

    #[tokio::test]
    async fn only_a_password_that_has_never_worked_is_given_up() {
        let (no, down) = (|| Err(SshError::Connect("Permission denied".into())), || Err(SshError::Lost(String::new())));
        assert_eq!(tries(&[no(), down(), no(), Ok(()), Ok(())]).await, 3);
        assert_eq!(tries(&[no(), Ok(()), no(), no(), Ok(())]).await, 5);
    }
}
