//! Derives `tower-tool.schema.json` from the types that load the file.
//!
//! Only tests compile this. The command prints the copy in the repository, so the library needs
//! neither schemars nor a public function for it. After a change to a key or to its doc comment, run
//! `UPDATE_SCHEMA=1 cargo test --all-features --lib schema`.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::format::{Texts, Time, Tools};
use super::source::Spanned;

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        format!("Spanned<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "examples": ["500ms", "30s", "5m", "24h"] })
    }
}

impl JsonSchema for Texts {
    fn schema_name() -> Cow<'static, str> {
        "Texts".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
    }
}

impl JsonSchema for Tools {
    fn schema_name() -> Cow<'static, str> {
        "Tools".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Texts::json_schema(generator);
        schema.insert("minItems".into(), 1.into());
        schema
    }
}

/// The schema describes the command's file, which has the sections of these features.
#[cfg(all(feature = "agents", feature = "store"))]
mod tests {
    use std::{env, fs};

    use schemars::Schema;
    use schemars::generate::SchemaSettings;
    use schemars::transform::{RecursiveTransform, RestrictFormats};
    use serde_json::{Value, json};

    use crate::config::format::File;

    const COPY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tower-tool.schema.json");

    /// Draft 7 is the one that all editors know. It ignores a description beside a `$ref`, so each
    /// type is written out where it is used.
    fn derive() -> Schema {
        let mut settings = SchemaSettings::draft07()
            .with_transform(RecursiveTransform(drop_null))
            .with_transform(RecursiveTransform(join_lines))
            .with_transform(RestrictFormats::default());
        settings.inline_subschemas = true;
        let mut schema = settings.into_generator().into_root_schema_for::<File>();
        schema.insert("title".into(), "The configuration file of tower-tool".into());
        schema
    }

    /// Schemars allows `null` for an optional key, and TOML has no such value.
    fn drop_null(schema: &mut Schema) {
        let Some(schema) = schema.as_object_mut() else { return };
        if let Some(Value::Array(choices)) = schema.get("anyOf")
            && let [Value::Object(value), null] = &choices[..]
            && *null == json!({ "type": "null" })
        {
            for (keyword, setting) in value.clone() {
                schema.entry(keyword).or_insert(setting);
            }
            schema.remove("anyOf");
        }
        if let Some(Value::Array(types)) = schema.get_mut("type") {
            types.retain(|name| name != "null");
            if let [only] = &types[..] {
                schema["type"] = only.clone();
            }
        }
    }

    /// An editor wraps a description by itself.
    fn join_lines(schema: &mut Schema) {
        if let Some(Value::String(description)) = schema.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    }

    #[test]
    fn the_copy_in_the_repository_is_current() {
        let derived = derive();
        if env::var_os("UPDATE_SCHEMA").is_some() {
            fs::write(COPY, serde_json::to_string_pretty(&derived).unwrap() + "\n").unwrap();
        }
        let copy: Schema = serde_json::from_slice(&fs::read(COPY).unwrap()).unwrap();
        assert!(copy == derived, "run `UPDATE_SCHEMA=1 cargo test --all-features --lib schema`");
    }
}
