-- What the user may do with the keys under ARGV[1], and what INFO says, in the form of INFO.
local NEEDED = [[TIME GET MGET SET DEL UNLINK EXISTS INCR INCRBY DECRBY PTTL PEXPIRE HGET HSET HDEL
  HKEYS ZADD ZREM ZCARD ZPOPMIN ZRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE]]
local may = redis.acl_check_cmd or function() return true end
local denied, key, news = {}, ARGV[1] .. '{any}:', ARGV[1] .. 'news'
for name in string.gmatch(NEEDED, '%u+') do
  if not may(name, key, key, key) then denied[#denied + 1] = name end
end
local has_channel, info = may('PUBLISH', news, '') and may('SUBSCRIBE', news), redis.pcall('INFO')
info = type(info) == 'string' and info or ''
if string.find(info, 'repl_backlog_active:1') and not may('WAIT', '1', '1') then
  denied[#denied + 1] = 'WAIT'
end
return string.format('denied:%s\nhas_channel:%s\n%s', table.concat(denied, ' '),
  tostring(has_channel), info)
