-- A job for each id, with its origin and without its answer. Each has its account among the KEYS.
-- Given no id, it gives those on the account's list.
if #step == 0 then return call('ZRANGE', under .. 'listed', 0, -1) end
local jobs, origin_piece = {}, string.format('%d', ORIGIN_PIECE)
for at, id in ipairs(step) do
  under = KEYS[at]
  local job = find(id)
  if job and job[ORIGIN] == '' and job[STATE] ~= 'expired' then
    job[ORIGIN] = call('HGET', under .. 'chunks:' .. id, origin_piece) or ''
  end
  jobs[at] = job and seen(job)[1] or false
end
return jobs
