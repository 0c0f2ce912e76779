fn main() -> std::process::ExitCode {
    flowwatch::cli::main()
}
