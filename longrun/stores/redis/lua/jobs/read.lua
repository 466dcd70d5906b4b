local id, with_answer, refresh_on_use, is_watched = unpack(step)
local job = find(id)
if not job then return false end
-- Only the news of a job that somebody waits for is published.
if is_watched and job[STATE] == 'running' and not job[WATCHED] then
  job[WATCHED] = true
  resave(job)
end
return seen(job, with_answer, refresh_on_use)
