-- WAIT covers the server's writes only up to the last of its own connection, so this is one.
redis.call('DEL', KEYS[1]) -- A removal goes first, so that even a full server takes it.
redis.call('SET', KEYS[1], '', 'PX', 1000)
