local job = find(ARGV[2])
if not job then return false end
-- Only the end of a job that somebody waits for is published.
if ARGV[4] == '1' and job[STATE] == 'running' and not job[WATCHED] then
  job[WATCHED] = true
  resave(job)
end
return seen(job, true, ARGV[3])
