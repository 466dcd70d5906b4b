local job = find(step[1])
if job and job[STATE] == 'running' and job[CANCELLABLE] then
  job[STOP_REQUESTED] = true
  resave(job)
  announce(job[ID])
end
