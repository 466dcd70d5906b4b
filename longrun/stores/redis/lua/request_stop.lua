local job = find(ARGV[2])
if job and job[STATE] == 'running' then
  job[STOP] = true
  resave(job)
  announce(job[ID])
end
