//! Which kernels a check reached, from the names that the GPU backends log as they launch them.

use std::cell::RefCell;
use std::collections::HashSet;

thread_local! {
    static LAUNCHED: RefCell<Option<HashSet<String>>> = const { RefCell::new(None) };
}

struct KernelLog;

impl log::Log for KernelLog {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("orthant") && LAUNCHED.with_borrow(Option::is_some)
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata())
            && let Some((kernel, _)) = record.args().to_string().split_once(" in ")
        {
            LAUNCHED
                .with_borrow_mut(|launched| launched.as_mut().map(|launched| launched.insert(kernel.into())));
        }
    }

    fn flush(&self) {}
}

fn install() {
    // It is already there after the first check.
    _ = log::set_logger(&KernelLog);
    log::set_max_level(log::LevelFilter::Debug);
}

/// Runs `work`, and fails unless this thread launched each of `kernels` in it.
pub fn assert_launches(kernels: impl Iterator<Item = String>, work: impl FnOnce()) {
    install();
    LAUNCHED.set(Some(HashSet::new()));
    work();
    let launched = LAUNCHED.take().unwrap_or_default();
    let (reached, missed): (Vec<_>, Vec<_>) = kernels.partition(|kernel| launched.contains(kernel));
    assert!(missed.is_empty() && !reached.is_empty(), "these kernels were never launched: {missed:#?}");
}
