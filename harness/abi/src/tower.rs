//! Downstreams as tower's `Service`s, and a way to await a stack of layers from a handler.
//!
//! ```ignore
//! static STACKS: Stacks = Stacks::new(|_| Stack::new(ServiceBuilder::new().concurrency_limit(8).service(Client::any())));
//!
//! async fn handle(request: Request) -> Result<Digest, Error> {
//!     let fetches = request.required().iter().map(|to| STACKS.fetch(&request, to));
//!     Ok(request.digest(&try_join_all(fetches).await?))
//! }
//! ```

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll};

use tower::buffer::Buffer;
use tower::util::BoxService;
use tower::{BoxError, Service, ServiceExt};

use crate::{Call, Downstream, Error, Request, Value};

/// So many fetches may wait for a stack to be ready before more must wait to join them.
const WAITING: usize = 1 << 16;

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// What goes into a stack: one value that a request needs. A layer clones it to make a further attempt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fetch {
    /// The request that needs it.
    pub request: Request,
    /// Where it comes from.
    pub downstream: Downstream,
}

/// The bottom of a stack. It is always ready, and makes one attempt for each [`Fetch`].
#[derive(Clone, Copy, Debug)]
pub struct Client(Option<usize>);

impl Client {
    /// Calls a random replica of those that can serve the request.
    pub fn any() -> Self {
        Self(None)
    }

    /// Calls this replica.
    pub fn on(replica: usize) -> Self {
        Self(Some(replica))
    }

    /// One for each replica of `downstream`, as `Balance` wants them.
    pub fn each(downstream: &Downstream) -> Vec<Self> {
        (0..downstream.replicas()).map(Self::on).collect()
    }
}

impl Service<Fetch> for Client {
    type Response = Value;
    type Error = Error;
    type Future = Attempt;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, fetch: Fetch) -> Attempt {
        let call = fetch.request.call(&fetch.downstream);
        Attempt(self.0.into_iter().fold(call, Call::on))
    }
}

/// A [`Call`] that is canceled when it is dropped, as those of real clients are.
#[derive(Debug)]
pub struct Attempt(Call);

impl Future for Attempt {
    type Output = Result<Value, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx)
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Any layers over a [`Client`], boxed and behind a `Buffer`, so that every request can share them.
#[derive(Clone)]
pub struct Stack(Buffer<Fetch, Boxed<Result<Value, BoxError>>>);

impl Stack {
    /// Call it from a handler, or from the function that [`Stacks::new`] is given: it needs the runtime.
    pub fn new<S>(service: S) -> Self
    where
        S: Service<Fetch, Response = Value> + Send + 'static,
        S::Error: Into<BoxError> + 'static,
        S::Future: Send + 'static,
    {
        Self(Buffer::new(
            BoxService::new(service.map_err(Into::into)),
            WAITING,
        ))
    }

    /// Waits for the stage of `downstream`, and then fetches its value through the layers. A layer's own error
    /// comes back as [`Error::Other`].
    ///
    /// The future is boxed, since rustc cannot show that a handler which awaits a stack's own future is `Send`.
    pub fn fetch(&self, request: &Request, downstream: &Downstream) -> Boxed<Result<Value, Error>> {
        let opening = request.ready(downstream);
        let fetch = Fetch {
            request: request.clone(),
            downstream: downstream.clone(),
        };
        let value: Boxed<Result<Value, BoxError>> = Box::pin(self.0.clone().oneshot(fetch));
        Box::pin(async move {
            opening.await?;
            value
                .await
                .map_err(|error| error.downcast().map_or_else(Error::other, |own| *own))
        })
    }
}

/// One [`Stack`] for each downstream, built when it is first needed. Keep it in a `static`.
pub struct Stacks {
    build: fn(&Downstream) -> Stack,
    built: Mutex<BTreeMap<Downstream, Stack>>,
}

impl Stacks {
    /// With the function that builds a downstream's stack.
    pub const fn new(build: fn(&Downstream) -> Stack) -> Self {
        Self {
            build,
            built: Mutex::new(BTreeMap::new()),
        }
    }

    /// [`Stack::fetch`], through the stack of `downstream`.
    pub fn fetch(&self, request: &Request, downstream: &Downstream) -> Boxed<Result<Value, Error>> {
        let mut built = self.built.lock().unwrap_or_else(PoisonError::into_inner);
        let stack = built
            .entry(downstream.service())
            .or_insert_with(|| (self.build)(downstream));
        stack.fetch(request, downstream)
    }
}
