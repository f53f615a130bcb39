//! Reads `architectures` under `[gpu]`.

use std::cell::LazyCell;

use crate::ecosystem::gpu::NVIDIA;
use crate::ecosystem::gpu::architecture::{Architecture, Code};
use crate::manifest::catalog::Tree;
use crate::manifest::image::Variant;
use crate::manifest::settings::{FILE_NAME, Settings};
use crate::types::document::Document;
use crate::types::error::{Error, Result};

/// In the image's order, each with the way to speak of it.
pub fn architectures(variant: &Variant, tree: &dyn Tree) -> Result<Vec<(Architecture, String)>> {
    let (mut architectures, cards) = (Vec::new(), LazyCell::new(|| cards(tree)));
    for (index, written) in variant.gpu.architectures.iter().enumerate() {
        let written = written.to_string();
        let why = match written.parse::<Architecture>() {
            Ok(architecture) => {
                let name = format!("sm_{}", architecture.number);
                architectures.push((architecture, name));
                continue;
            }
            Err(why) => why,
        };
        let (bare, code) = Code::split(&written);
        let (key, cards) = (NVIDIA.card_key(&bare), cards.as_ref().map_err(Clone::clone)?);
        let Some((card, architecture)) = cards.iter().find(|(card, _)| NVIDIA.card_key(card) == key) else {
            let error = variant.origin.key("gpu").key("architectures").key(index).invalid(why);
            return Err(error
                .note(format!(r#"write sm_86 as "86" or "8.6", name a card, or add one under [cards] in {FILE_NAME}"#))
                .suggest(&written, cards.iter().map(|(card, _)| card)));
        };
        let (number, code) = (&architecture.number, if code == Code::Usual { architecture.code } else { code });
        architectures.push((Architecture { number: number.clone(), code }, format!("the {card} (sm_{number})")));
    }
    Ok(architectures)
}

/// The workspace's come first.
fn cards(tree: &dyn Tree) -> Result<Vec<(String, Architecture)>> {
    let mut cards = Vec::new();
    if let Ok(bytes) = tree.read(&FILE_NAME.parse().map_err(Error::invalid)?) {
        cards.extend(Settings::parse(&Document::new(FILE_NAME, &bytes)?)?.cards);
    }
    for (number, names) in &NVIDIA.cards {
        cards.extend(
            names.iter().map(|name| (name.clone(), Architecture { number: number.clone(), code: Code::Usual })),
        );
    }
    Ok(cards)
}
