//! A tuned policy in the form that its library or proxy takes.

use serde_json::{Value, json};

use super::{Deployment, Policy, Target};
use crate::plan::policies::PRODUCTION;
use crate::studies::tune::Params;

/// A downstream, with its tuned values.
struct Tuned<'a> {
    target: &'a Target,
    params: &'a Params,
}

impl Tuned<'_> {
    /// Zero for a downstream that is not safe to call twice, which has no parameters.
    fn number(&self, name: &str) -> f64 {
        self.params
            .get(&format!("{}{name}", self.target.prefix))
            .and_then(Value::as_f64)
            .unwrap_or(0.0)
    }

    /// As protobuf's JSON writes a duration.
    fn delay(&self) -> String {
        format!("{}s", self.number("delay_ms") / 1e3)
    }

    /// As part of a name in code.
    fn identifier(&self) -> String {
        let plain = self.target.prefix.trim_end_matches('.');
        if plain.is_empty() {
            "any".into()
        } else {
            plain.into()
        }
    }

    /// The names that the config must have. `None` stands for any.
    fn services(&self) -> Vec<Option<&String>> {
        match &self.target.ids[..] {
            [] => vec![None],
            ids => ids.iter().map(Some).collect(),
        }
    }
}

impl Deployment {
    /// The text to paste, for `params` of [`source`](Self::source).
    pub fn config(&self, params: &Params) -> String {
        let all: Vec<Tuned<'_>> = self
            .targets
            .iter()
            .map(|target| Tuned { target, params })
            .collect();
        match self.policy {
            Policy::Grpc => grpc(&all),
            Policy::Envoy => envoy(&all),
            Policy::Tower => tower(&all, self.tower_budget()),
            Policy::Finagle => finagle(&all),
        }
    }
}

fn grpc(all: &[Tuned<'_>]) -> String {
    let method = |one: &Tuned<'_>| {
        let name = |id: Option<&String>| id.map_or(json!({}), |id| json!({ "service": id }));
        json!({
            "name": Vec::from_iter(one.services().into_iter().map(name)),
            "hedgingPolicy": {
                "maxAttempts": one.number("attempts") as u32,
                "hedgingDelay": one.delay(),
                "nonFatalStatusCodes": ["UNAVAILABLE"],
            },
        })
    };
    let hedged = all.iter().filter(|one| one.number("attempts") >= 2.0);
    let config = json!({ "methodConfig": Vec::from_iter(hedged.map(method)), "retryThrottling": { "maxTokens": 10, "tokenRatio": 0.1 } });
    format!("{config:#}\n")
}

fn envoy(all: &[Tuned<'_>]) -> String {
    let mut routes = String::new();
    let mut clusters = String::new();
    for one in all.iter().filter(|one| one.number("retries") >= 1.0) {
        for id in one.services() {
            let name = json!(id.unwrap_or(&one.target.name));
            routes += &format!(
                "
- name: {name}
  match: {{ prefix: / }}
  route:
    cluster: {name}
    hedge_policy: {{ hedge_on_per_try_timeout: true }}
    retry_policy:
      retry_on: 5xx
      num_retries: {}
      per_try_timeout: {}
      retry_back_off: {{ base_interval: 0.001s, max_interval: 0.001s }}",
                one.number("retries"),
                one.delay()
            );
            clusters += &format!(
                "
- name: {name}
  circuit_breakers:
    thresholds:
    - retry_budget: {{ budget_percent: {{ value: 20 }}, min_retry_concurrency: 3 }}"
            );
        }
    }
    let [routes, clusters] =
        [routes, clusters].map(|list| if list.is_empty() { " []".into() } else { list });
    format!(
        "# Merge each into your own route and cluster, and keep your own `match`. The back-off would delay the hedge.\nroutes:{routes}\nclusters:{clusters}\n"
    )
}

fn tower(all: &[Tuned<'_>], budget: f64) -> String {
    // The very policy that was simulated.
    let program = PRODUCTION[Policy::Tower as usize].1;
    let start = program
        .find("/// Allows a hedge")
        .expect("the program has its policy");
    let end = program
        .find("static STACKS")
        .expect("the policy comes before the stacks");
    let mut text = format!(
        "// Needs tower 0.5, with the features hedge, retry and util.
use std::sync::Arc;
use std::time::Duration;

use tower::hedge::{{Hedge, Policy}};
use tower::retry::budget::{{Budget, TpsBudget}};
use tower::{{BoxError, Service, ServiceBuilder}};

{}\n",
        program[start..end].trim_end()
    );
    for one in all.iter().filter(|one| one.target.is_safe) {
        text += &format!(
            "
fn hedge_{}<S, R>(client: S) -> Hedge<S, Budgeted>
where
    S: Service<R> + Clone,
    S::Error: Into<BoxError>,
    R: Clone,
{{
    let budget = Budgeted(Arc::new(TpsBudget::new(Duration::from_secs(10), 0, {budget:?})));
    ServiceBuilder::new()
        .layer_fn(|inner| Hedge::new(inner, budget.clone(), 10, {:?}, Duration::from_secs({})))
        .service(client)
}}
",
            one.identifier(),
            ((1.0 - one.number("hedged_share")) * 1e6).round() / 1e6,
            one.target.period_s
        );
    }
    text
}

fn finagle(all: &[Tuned<'_>]) -> String {
    let mut text = "import com.twitter.finagle.client.BackupRequestFilter\n".to_owned();
    for one in all.iter().filter(|one| one.target.is_safe) {
        text += &format!(
            "
def backUp_{}[Req, Rep](params: com.twitter.finagle.Stack.Params, service: com.twitter.finagle.Service[Req, Rep]) =
  BackupRequestFilter.filterService(params + BackupRequestFilter.Configured({:?}, true), service)
",
            one.identifier(),
            one.number("extra_load")
        );
    }
    text
}
