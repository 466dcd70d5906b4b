local id, attempt, taker, lease = unpack(step)
local job = find(id)
if not job then return false end
local has_lapsed = job[ALIVE_UNTIL] - (job[RESUME_WITHIN] or 0) <= lease_now
if job[STATE] == 'running' and job[ATTEMPT] == attempt and has_lapsed then
  job[ATTEMPT], job[TAKER] = attempt + 1, taker
  go_on_if_full()
  save_running(job, lease)
end
return job[ATTEMPT] == attempt + 1 and job[TAKER] == taker
