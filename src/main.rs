fn main() -> std::process::ExitCode {
    chatstorm::cli::main()
}
