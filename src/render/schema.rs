//! JSON Schemas of the files that users write, for their editors. They come from the types that read those files.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::manifest::image::{Family, Variant};
use crate::manifest::recipe::Release;

pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    loosen(&mut schema);
    schema
}

/// An overlay may supply any key, so no table has to have one. A patch may name its `value` as `file`.
fn loosen(schema: &mut Value) {
    if let Value::Object(fields) = schema {
        if fields.get("required").is_some_and(Value::is_array) {
            fields.remove("required");
        }
        if let Some(Value::Object(keys)) = fields.get_mut("properties")
            && let Some(value) = keys.get("value").cloned()
        {
            keys.insert("file".to_owned(), value);
        }
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(loosen),
        Value::Array(items) => items.iter_mut().for_each(loosen),
        _ => {}
    }
}

/// The schema of a table that others are laid over. `false` removes an entry, and one under `requests` may be a string.
fn layer<T: JsonSchema>(requests: &str) -> Value {
    let mut schema = of::<T>();
    for key in [requests, "tests"] {
        let entry = &mut schema["properties"][key]["additionalProperties"];
        let shorthand = (key == requests).then(|| json!({ "type": "string" }));
        let forms: Vec<Value> = [entry.take(), json!({ "const": false })].into_iter().chain(shorthand).collect();
        *entry = json!({ "anyOf": forms });
    }
    schema
}

fn tables(mut each: Value) -> Value {
    each.as_object_mut().map(|fields| fields.remove("$schema"));
    json!({ "type": "object", "additionalProperties": each })
}

pub fn recipe() -> Value {
    let mut schema = layer::<Release>("dependencies");
    let view = &mut schema["properties"]["exports"]["properties"]["view"];
    *view = json!({ "anyOf": [view.take(), { "const": false }] });
    let overlay = tables(schema.clone());
    schema["properties"]["in-base"] = overlay["additionalProperties"].clone();
    schema["properties"]["in-base"]["properties"]["before"] = overlay.clone();
    schema["properties"]["versions"] = overlay;
    schema
}

pub fn image() -> Value {
    let (mut schema, mut value) = (layer::<Variant>("packages"), layer::<Variant>("packages"));
    value["properties"]["label"] = json!({ "type": "string" });
    schema["properties"]["variants"] = tables(schema.clone());
    schema["properties"]["matrix"] = tables(tables(value));
    for (key, family) in of::<Family>()["properties"].as_object().into_iter().flatten() {
        schema["properties"][key] = family.clone();
    }
    schema
}
