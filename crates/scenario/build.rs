// Embedded folders are read by a macro, so cargo cannot see them change.
fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
