import argparse

import pytest


@pytest.fixture
def command(capsys):
    """Runs a command's module, and gives its exit status and what it printed."""

    def run(module, *arguments):
        parser = argparse.ArgumentParser()
        module.add_arguments(parser)
        status = module.main(parser.parse_args([str(argument) for argument in arguments]))
        return status, capsys.readouterr().out

    return run
