from tests.cli.conftest import demo_url

__all__ = ["demo_url"]
