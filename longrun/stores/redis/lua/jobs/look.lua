-- A job for each id, with its origin and without its answer. Each has its account among the KEYS.
-- Given no id, it gives those on the account's list.
if #step == 0 then return call('ZRANGE', under .. 'listed', 0, -1) end
local jobs = {}
for at, id in ipairs(step) do
  under = KEYS[at]
  local job = find(id)
  local origin = job and job[STATE] ~= 'expired' and call('GET', under .. 'origin:' .. id)
  jobs[at] = job and { seen(job)[1], origin or '' } or false
end
return jobs
