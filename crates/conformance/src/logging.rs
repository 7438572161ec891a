//! What the backends log on this thread, such as the kernels that they launch.

use std::cell::RefCell;

use orthant::{Cholesky, Lu, Result, matmul};

use crate::placed::matrix;
use crate::suite::{On, Scope, checks};

thread_local! {
    static LINES: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

struct ThreadLog;

impl log::Log for ThreadLog {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("orthant")
            && LINES.try_with(|lines| lines.borrow().is_some()) == Ok(true)
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            LINES.with_borrow_mut(|lines| lines.as_mut().map(|lines| lines.push(record.args().to_string())));
        }
    }

    fn flush(&self) {}
}

/// The lines that `work` logs.
pub fn logged_by(work: impl FnOnce()) -> Vec<String> {
    // It is already there after the first check.
    _ = log::set_logger(&ThreadLog);
    log::set_max_level(log::LevelFilter::Debug);
    LINES.set(Some(Vec::new()));
    work();
    LINES.take().unwrap_or_default()
}

checks! {
    Scope::Defaults => [each_call_names_its_kernel],
}

fn each_call_names_its_kernel(on: &On) {
    for n in [2, 100] {
        let a = matrix::<f32>(&on.device, [n, n], (0..n * n).map(|at| f64::from(at % (n + 1) == 0)));
        let lu = Lu::new(&a).unwrap();
        let calls: [&dyn Fn() -> Result<()>; 3] =
            [&|| matmul(&a, &a).map(drop), &|| Cholesky::deferred(&a).map(drop), &|| lu.solve(&a).map(drop)];
        for call in calls {
            assert!(logged_by(|| call().unwrap()).iter().any(|line| !line.starts_with("submitting")));
        }
    }
}
