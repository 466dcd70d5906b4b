"""The store for many hosts, on Redis or Valkey. It needs the `redis` extra."""

from longrun.stores.redis.store import RedisStore

__all__ = ["RedisStore"]
