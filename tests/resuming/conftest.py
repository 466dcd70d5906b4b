from tests.engine.conftest import clock, gate, later, make, runtime

__all__ = ["clock", "gate", "later", "make", "runtime"]
