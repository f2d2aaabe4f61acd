use futures_util::FutureExt;
use tokio::runtime::Handle;

/// Starts work that must go on when nobody awaits it, such as the close of a dropped session.
#[derive(Clone)]
pub(super) struct Spawner(Handle);

impl Spawner {
    pub(super) fn current() -> Self {
        Self(Handle::current())
    }

    /// Both the current executor and the first one drive `work`, since either may have ended or be
    /// idle. So does the future that this gives, which can be dropped.
    pub(super) fn spawn<F>(&self, work: F) -> impl Future<Output = ()> + use<F>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let work = work.shared();
        if let Some(current) =
            Handle::try_current().ok().filter(|current| current.id() != self.0.id())
        {
            current.spawn(work.clone());
        }
        self.0.spawn(work.clone());
        work
    }

    pub(super) fn detach(&self, work: impl Future<Output = ()> + Send + 'static) {
        drop(self.spawn(work));
    }
}
