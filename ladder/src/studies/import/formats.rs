//! OTLP's, Jaeger's and Zipkin's JSON. Their keys do not clash, so one shape reads all three.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::spans::{Kind, Span, Spans};

/// A span, or something that holds spans.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    /// OTLP.
    resource: Option<Process>,
    #[serde(alias = "scope_spans", alias = "instrumentationLibrarySpans")]
    scope_spans: Option<Vec<Node>>,
    /// Where whole documents are joined in a list.
    #[serde(alias = "resourceSpans")]
    data: Option<Vec<Node>>,
    /// OTLP and Jaeger.
    spans: Option<Vec<Node>>,
    /// Jaeger.
    processes: Option<HashMap<String, Process>>,
    process: Option<Process>,
    #[serde(rename = "processID")]
    process_id: Option<String>,
    references: Option<Vec<Reference>>,

    #[serde(alias = "traceID", alias = "trace_id")]
    trace_id: Option<String>,
    #[serde(alias = "spanID", alias = "span_id", alias = "id")]
    span_id: Option<String>,
    #[serde(alias = "parentSpanID", alias = "parent_span_id", alias = "parentId")]
    parent_span_id: Option<String>,
    #[serde(alias = "operationName")]
    name: Option<String>,
    kind: Value,
    #[serde(alias = "attributes")]
    tags: Tags,
    status: Value,
    #[serde(alias = "start_time_unix_nano")]
    start_time_unix_nano: Value,
    #[serde(alias = "end_time_unix_nano")]
    end_time_unix_nano: Value,
    /// These two are microseconds.
    #[serde(alias = "timestamp")]
    start_time: Value,
    duration: Value,
    /// Zipkin.
    local_endpoint: Option<Process>,
    remote_endpoint: Option<Process>,
    shared: Option<bool>,
    binary_annotations: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Process {
    service_name: Option<String>,
    attributes: Tags,
}

impl Process {
    fn service(&self) -> Option<&str> {
        self.service_name
            .as_deref()
            .or(self.attributes.service.as_deref())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    #[serde(rename = "refType")]
    kind: String,
    #[serde(rename = "traceID")]
    trace: Option<String>,
    #[serde(rename = "spanID")]
    span: String,
}

/// The few things that tags or attributes say of a span. The rest are dropped as they are read.
#[derive(Default)]
struct Tags {
    service: Option<String>,
    kind: Value,
    failed: bool,
    /// A hash that tells one callee from another, after how much it is to be trusted.
    peer: Option<(u8, u64)>,
}

impl Tags {
    /// An address may be that of one replica among many.
    fn note_peer(&mut self, trust: u8, value: &Value) {
        let name = value
            .as_str()
            .filter(|name| name.parse::<std::net::IpAddr>().is_err());
        self.peer = self.peer.max(name.map(|name| (trust, hashed(name))));
    }

    fn note(&mut self, key: &str, mut value: Value) {
        // OTLP wraps a value in an object that names its type.
        if let Some(inner) = value
            .as_object_mut()
            .and_then(|typed| typed.values_mut().next())
        {
            value = inner.take();
        }
        match key {
            "service.name" => self.service = value.as_str().map(Into::into),
            "span.kind" => self.kind = value,
            "peer.service" => self.note_peer(3, &value),
            "db.system" | "db.system.name" => self.note_peer(2, &value),
            "server.address" | "net.peer.name" | "peer.hostname" => self.note_peer(1, &value),
            "error" => self.failed |= value != false && value != "false",
            "otel.status_code" => self.failed |= value == "ERROR",
            "http.status_code" | "http.response.status_code" => {
                self.failed |= whole(&value).is_some_and(|code| code >= 500)
            }
            _ => {}
        }
    }
}

impl<'de> Deserialize<'de> for Tags {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Tags {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("tags or attributes")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Tag {
            key: String,
            value: Value,
        }
        while let Some(Tag { key, value }) = list.next_element()? {
            self.note(&key, value);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, Value>()? {
            self.note(&key, value);
        }
        Ok(self)
    }
}

/// A number, or a 64-bit one as a string.
fn whole(value: &Value) -> Option<u64> {
    let float = || {
        value
            .as_f64()
            .filter(|&number| number >= 0.0)
            .map(|number| number as u64)
    };
    value
        .as_u64()
        .or_else(|| value.as_str()?.parse().ok())
        .or_else(float)
}

/// The low 64 bits of an id in hexadecimal, which is all that some tracers pass on. One in base64 is hashed.
fn id(text: &str) -> u64 {
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hex {
        return u64::from_str_radix(&text[text.len().saturating_sub(16)..], 16).unwrap_or(0);
    }
    hashed(text)
}

fn hashed(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

fn kind(value: &Value) -> Option<Kind> {
    const NAMES: [&str; 6] = [
        "unspecified",
        "internal",
        "server",
        "client",
        "producer",
        "consumer",
    ];
    let by_number =
        whole(value).and_then(|number| NAMES.get(usize::try_from(number).ok()?).copied());
    let name = by_number.or(value.as_str())?.to_lowercase();
    match name.trim().trim_start_matches("span_kind_") {
        "internal" => Some(Kind::Internal),
        "server" | "consumer" => Some(Kind::Server),
        "client" => Some(Kind::Client),
        "producer" => Some(Kind::Detached),
        _ => None,
    }
}

impl Node {
    /// Adds its spans. `service` is that of whatever holds it.
    pub fn add_to(&self, spans: &mut Spans, service: Option<&str>) -> Result<(), String> {
        let own = [&self.resource, &self.process, &self.local_endpoint]
            .into_iter()
            .flatten()
            .find_map(Process::service);
        let service = own.or(service);
        for inner in [&self.data, &self.scope_spans, &self.spans]
            .into_iter()
            .flatten()
            .flatten()
        {
            let process = self
                .processes
                .as_ref()
                .zip(inner.process_id.as_ref())
                .and_then(|(all, id)| all.get(id));
            inner.add_to(spans, process.and_then(Process::service).or(service))?;
        }
        if self.binary_annotations.is_some() {
            return Err("this is Zipkin's first format; export from /api/v2".into());
        }
        match self.trace_id.as_deref().zip(self.span_id.as_deref()) {
            Some((trace, span)) => self.add_span(
                spans,
                id(trace),
                id(span),
                service.unwrap_or("unknown_service"),
            ),
            None => Ok(()),
        }
    }

    /// Its start and its duration in nanoseconds, if it has both.
    fn times(&self) -> Option<(u64, u64)> {
        if let Some(start) = whole(&self.start_time_unix_nano) {
            return Some((start, whole(&self.end_time_unix_nano)?.checked_sub(start)?))
                .filter(|_| start > 0);
        }
        Some((
            whole(&self.start_time)?.checked_mul(1000)?,
            whole(&self.duration)?.checked_mul(1000)?,
        ))
    }

    fn add_span(
        &self,
        spans: &mut Spans,
        trace: u64,
        own: u64,
        service: &str,
    ) -> Result<(), String> {
        let is_here = |reference: &&Reference| {
            reference
                .trace
                .as_deref()
                .is_none_or(|other| id(other) == trace)
        };
        let references = self.references.iter().flatten().filter(is_here);
        let reference = references.min_by_key(|reference| reference.kind == "FOLLOWS_FROM");
        let parent = reference
            .map(|reference| &*reference.span)
            .or(self.parent_span_id.as_deref());
        let implied = match reference {
            Some(reference) if reference.kind == "FOLLOWS_FROM" => Kind::Detached,
            _ if self.shared == Some(true) => Kind::Server,
            _ => Kind::Unknown,
        };
        let code = &self.status["code"];
        let times = self.times();
        let remote = self.remote_endpoint.as_ref().and_then(Process::service);
        let peer = match (remote, self.tags.peer) {
            (None, Some((_, hash))) => spans.anonymous(hash),
            _ => spans.number(remote.unwrap_or_default()),
        };
        let span = Span {
            trace,
            id: own,
            parent: parent.map_or(0, id),
            start: times.map_or(0, |(start, _)| start),
            duration: times.map_or(0, |(_, duration)| duration),
            is_timed: times.is_some(),
            service: spans.number(service),
            name: spans.number(self.name.as_deref().unwrap_or_default()),
            peer,
            kind: kind(&self.kind)
                .or(kind(&self.tags.kind))
                .unwrap_or(implied),
            failed: self.tags.failed || whole(code) == Some(2) || code == "STATUS_CODE_ERROR",
        };
        spans.add(span)
    }
}
