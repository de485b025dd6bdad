use std::process::ExitCode;

fn main() -> ExitCode {
    kubelift::cli::main()
}
