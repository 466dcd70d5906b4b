local id, attempt, taker, lease, max_running = unpack(step)
local job = find(id)
if not job then return false end
local resume_within = job[RESUME_WITHIN] or 0
if job[ATTEMPT] == attempt and resume_within > 0 then
  local has_lapsed = job[STATE] == 'running' and job[ALIVE_UNTIL] - resume_within <= lease_now
  local reopens = job[STATE] == 'interrupted' and count_running(job, max_running) < max_running
  go_on_if_full()
  if reopens then
    drop_answer(answer_entry(job), true)
    job[STATE], job[SIZE] = 'running', 0
    if job[HAS_ON_END] then job[END_DUE] = 0 end
  end
  if has_lapsed or reopens then
    job[ATTEMPT], job[TAKER] = attempt + 1, taker
    keep_origin(id, save_running(job, lease))
  end
end
return job[ATTEMPT] == attempt + 1 and job[TAKER] == taker
