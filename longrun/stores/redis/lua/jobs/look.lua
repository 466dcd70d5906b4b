-- A job with its origin, and without its answer. Given no id, the ids on the account's list.
local id = step[1]
if not id then return call('ZRANGE', under .. 'listed', 0, -1) end
local job = find(id)
if not job then return false end
if job[ORIGIN] == '' and job[STATE] ~= 'expired' then
  job[ORIGIN] = call('HGET', under .. 'chunks:' .. id, string.format('%d', ORIGIN_PIECE)) or ''
end
return seen(job)[1]
