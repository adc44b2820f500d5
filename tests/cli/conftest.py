from tests.experiment.conftest import calls, cli, in_own_folder, run_text, written  # noqa: F401
