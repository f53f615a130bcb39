fn main() {
    // `include_dir!` notices a changed file, but not a new one.
    println!("cargo::rerun-if-changed=recipes");
    println!("cargo::rerun-if-changed=src/derivation/scripts");
    println!("cargo::rerun-if-changed=src/manifest/build_systems");
}
