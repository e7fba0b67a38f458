#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> color_eyre::Result<std::process::ExitCode> {
    // Installed before the console's own hook, which therefore restores the terminal first.
    color_eyre::install()?;
    Ok(tenure::cli::run(std::env::args_os())?.into())
}
