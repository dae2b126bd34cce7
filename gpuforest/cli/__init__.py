"""The `gpuforest` command: a module per verb."""

from importlib import import_module

import click

from gpuforest import __version__

# Each module defines `command` and imports the heavy libraries inside it, so that --help is instant.
VERBS: tuple[str, ...] = ()


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in VERBS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.Abort):
            raise
        except (ValueError, OSError, RuntimeError, ImportError, MemoryError) as error:
            raise click.ClickException(" ".join(str(error).split())) from error


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Classify hyperspectral images with deep forests, on an NVIDIA GPU or a CPU."""
