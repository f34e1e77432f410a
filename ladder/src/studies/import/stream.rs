//! Reads a file of traces piece by piece, so that no more than one trace or batch of it is ever in memory.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::formats::Node;
use super::spans::Spans;

/// The keys under which a document has its traces or batches.
const CONTAINERS: [&str; 6] = [
    "data",
    "resourceSpans",
    "resource_spans",
    "batches",
    "result",
    "trace",
];

impl Spans {
    /// Adds the spans of one file: one document or one to a line, plain or gzipped. Returns how many it had.
    pub fn read(&mut self, file: impl Read) -> Result<usize, String> {
        let mut file = BufReader::new(file);
        let is_zipped = file
            .fill_buf()
            .map_err(|error| error.to_string())?
            .starts_with(&[0x1f, 0x8b]);
        let bytes: Box<dyn Read + '_> = if is_zipped {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let before = self.all.len();
        self.read_bytes(bytes).map(|()| self.all.len() - before)
    }

    /// Not generic, so that the parser is compiled here, where it is optimised.
    fn read_bytes(&mut self, bytes: Box<dyn Read + '_>) -> Result<(), String> {
        let text = BufReader::with_capacity(1 << 16, DecodeReaderBytes::new(bytes));
        let mut json = serde_json::Deserializer::from_reader(text);
        // `end` fails without taking anything if another document follows.
        while let Err(more) = json.end() {
            if more.is_io() {
                return Err(io::Error::from(more).to_string());
            }
            Piece {
                spans: self,
                is_document: true,
            }
            .deserialize(&mut json)
            .map_err(|error| match error.classify() {
                serde_json::error::Category::Eof => {
                    format!("it is cut short at line {}", error.line())
                }
                serde_json::error::Category::Syntax => format!("it is not JSON: {error}"),
                _ => error.to_string(),
            })?;
        }
        Ok(())
    }
}

/// A document, a list, or one item of a list.
struct Piece<'a> {
    spans: &'a mut Spans,
    is_document: bool,
}

impl<'de> DeserializeSeed<'de> for Piece<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Piece<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("traces in OTLP's, Jaeger's or Zipkin's JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list
            .next_element_seed(Piece {
                spans: self.spans,
                is_document: false,
            })?
            .is_some()
        {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if !self.is_document {
            let node = Node::deserialize(MapAccessDeserializer::new(map))?;
            return node.add_to(self.spans, None).map_err(Error::custom);
        }
        // It may be one trace or one span itself.
        let mut rest = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if CONTAINERS.contains(&&*key) {
                map.next_value_seed(Piece {
                    spans: self.spans,
                    is_document: true,
                })?;
            } else {
                rest.insert(key, map.next_value()?);
            }
        }
        let node = Node::deserialize(Value::Object(rest)).map_err(Error::custom)?;
        node.add_to(self.spans, None).map_err(Error::custom)
    }
}
