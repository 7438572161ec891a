//! Waiting for a device in a browser, where nothing may block and faults are known only later.
//!
//! So a call goes on as if all were well, and each result waits for the verdicts on all earlier work.
//! Nothing holds back a caller who never awaits, and a read is staged whole.

use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll};

use futures_channel::oneshot;
use orthant_core::runtime;
use orthant_core::runtime::{HostValues, Wait, error, lock};
use wasm_bindgen_futures::js_sys::{Reflect, global, try_iter};
use wasm_bindgen_futures::wasm_bindgen::JsValue;

use super::link::{Link, translate};
use super::stamp::Staged;
use crate::{Error, Pending, Result};

#[derive(Clone, Debug, Default)]
pub(super) struct Waits {
    /// Each ends when some verdicts are in.
    verdicts: Arc<Mutex<Vec<oneshot::Receiver<()>>>>,
    /// Why something could not be created. It harms nothing until it is used.
    refusal: Arc<OnceLock<Error>>,
}

pub(super) async fn adapters(instance: &wgpu::Instance) -> Vec<wgpu::Adapter> {
    let power_preference = wgpu::PowerPreference::HighPerformance;
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    instance.request_adapter(&options).await.into_iter().collect()
}

pub(super) const NO_ADAPTER: &str =
    "this browser offers no WebGPU adapter; it needs WebGPU on, and a page from https or localhost";

/// What a shader that uses subgroups starts with.
pub(super) const ENABLE_SUBGROUPS: &str = "enable subgroups;\n";

/// Whether shaders have `subgroup_id` and `num_subgroups`. wgpu doesn't pass that language feature on.
pub(super) fn numbers_subgroups() -> bool {
    let get = |object: JsValue, name: &str| Reflect::get(&object, &name.into()).ok();
    let features = ["navigator", "gpu", "wgslLanguageFeatures"].into_iter().try_fold(global().into(), get);
    let names = features.and_then(|features| try_iter(&features).ok()?);
    names.is_some_and(|names| names.flatten().any(|name| name == "subgroup_id"))
}

/// A browser can only wait for all that was submitted.
#[derive(Clone, Debug)]
pub struct Submission;

#[derive(Debug, Default)]
pub(super) struct InFlight;

impl InFlight {
    pub fn push(&mut self, _: &Link, _: Option<wgpu::SubmissionIndex>, _: usize) -> Result<Submission> {
        Ok(Submission)
    }
}

/// The result of a task on the browser's event loop.
struct Arriving<T>(oneshot::Receiver<Result<T>>);

impl<T: Send> Wait<T> for Arriving<T> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<T>> {
        let arrived = Pin::new(&mut self.0).poll(context);
        arrived.map(|result| result.unwrap_or_else(|_| Err(error::backend("the browser dropped a task"))))
    }

    fn wait(mut self: Box<Self>) -> Result<T> {
        runtime::block_on(std::future::poll_fn(|context| self.poll(context)))
    }
}

impl Link {
    /// Makes later results wait for `task`.
    fn watch(&self, task: impl Future<Output = ()> + 'static) {
        let (running, ended) = oneshot::channel::<()>();
        let mut verdicts = lock(&self.waits.verdicts);
        verdicts.retain_mut(|verdict| verdict.try_recv().is_ok());
        verdicts.push(ended);
        wasm_bindgen_futures::spawn_local(async move {
            task.await;
            drop(running);
        });
    }

    /// The result of `task`, unless any work so far turns out to have failed.
    fn after_verdicts<T: Send + 'static>(
        &self,
        task: impl Future<Output = Result<T>> + 'static,
    ) -> Pending<T> {
        let earlier = std::mem::take(&mut *lock(&self.waits.verdicts));
        let (link, (sender, arriving)) = (self.clone(), oneshot::channel());
        self.watch(async move {
            for verdict in earlier {
                _ = verdict.await;
            }
            let result = task.await;
            drop(sender.send(link.check().and(result)));
        });
        runtime::waiting(Arriving(arriving))
    }

    /// Runs `create`. If that failed, the first use of what it gave ends the device.
    pub(super) fn attempt<T>(&self, create: impl FnOnce(&wgpu::Device) -> T) -> Result<T, wgpu::Error> {
        let ((created, verdict), refusal) = (self.scoped(create), self.waits.refusal.clone());
        self.watch(async move { drop(verdict.await.map(|fault| refusal.set(translate(&fault)))) });
        Ok(created)
    }

    /// Runs `work`, any fault in which ends the device.
    pub(super) fn commit<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let ((outcome, verdict), link) = (self.scoped(|_| work()), self.clone());
        self.watch(async move {
            if let Some(fault) = verdict.await {
                link.end(link.waits.refusal.get().cloned().unwrap_or_else(|| translate(&fault)));
            }
        });
        Ok(outcome)
    }

    /// A browser reports one by itself.
    pub(super) fn look_for_loss(&self) {}

    /// Here a loss shows as a read that fails, and never as another fault.
    pub(super) fn is_silent(&self) -> bool {
        false
    }

    pub(super) fn wait(&self, _: &Submission) -> Result<()> {
        Err(Error::WouldBlock)
    }
}

type Mapped = oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>;

/// A read whose pieces are on their way.
#[derive(Debug)]
pub struct Reading {
    link: Link,
    values: HostValues,
    pieces: Vec<(Staged, Mapped)>,
}

impl Reading {
    pub fn new(link: Link, into: HostValues) -> Self {
        Self { link, values: into, pieces: Vec::new() }
    }

    /// Takes some of the values from `staged`, once that is filled.
    pub(super) fn add(&mut self, staged: Staged, _: Submission) -> Result<()> {
        let (sender, mapped) = oneshot::channel();
        self.link.commit(|| {
            staged.buffer.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)))
        })?;
        self.pieces.push((staged, mapped));
        Ok(())
    }

    pub fn finish(self) -> Pending<HostValues> {
        let Self { link, mut values, pieces } = self;
        link.clone().after_verdicts(async move {
            for (staged, mapped) in pieces {
                mapped.await.unwrap_or(Err(wgpu::BufferAsyncError)).map_err(|cause| link.fail(cause))?;
                staged.copy_into(&link, values.bytes_mut())?;
                // A buffer that is only dropped keeps its memory until the garbage collector runs.
                staged.buffer.destroy();
            }
            Ok(values)
        })
    }
}
