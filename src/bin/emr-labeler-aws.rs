//! The program that makes `emr-labeler`'s calls to AWS.

fn main() -> std::process::ExitCode {
    emr_labeler::aws_main()
}
