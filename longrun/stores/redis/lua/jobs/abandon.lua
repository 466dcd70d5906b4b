local id, attempt, number = unpack(step)
local job = find(id)
if not job or job[STATE] ~= 'running' or verdict_on(job, attempt) == 'lost' then return false end
if #job < SAMENESS then -- It is of format 1, and an array with a gap would be packed as a map.
  for _, default in ipairs({ 1, '', '', 0, 1, '', 0, false, -1 }) do job[#job + 1] = default end
end
go_on_if_full()
put_piece(job, number, ARGV[3])
job[ATTEMPT], job[RESUME_WITHIN], job[ALIVE_UNTIL] = attempt + 1, 0, lease_now
resave(job)
find(id) -- Which sees the lapse.
call('PEXPIRE', under .. 'chunks:' .. id, ttl(job[KEEP]))
keep_origin(id, job[KEEP])
announce(id)
