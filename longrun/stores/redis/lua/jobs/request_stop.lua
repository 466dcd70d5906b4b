local job = find(step[1])
if job and job[STATE] == 'running' and job[CANCELLABLE] then
  job[STOP] = true
  resave(job)
  announce(job[ID])
end
