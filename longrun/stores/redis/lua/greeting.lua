-- The commands that the user may not run on keys under ARGV[1], and what INFO says, if it may.
local NEEDED = [[TIME GET MGET SET DEL UNLINK EXISTS INCR INCRBY DECRBY PTTL PEXPIRE HGET HSET HDEL
  HKEYS ZADD ZREM ZCARD ZRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE]]
local denied, key = {}, ARGV[1] .. '{any}:'
for name in string.gmatch(redis.acl_check_cmd and NEEDED or '', '%u+') do
  if not redis.acl_check_cmd(name, key, key, key) then denied[#denied + 1] = name end
end
local info = redis.pcall('INFO')
return { table.concat(denied, ' '), type(info) == 'string' and info or '' }
