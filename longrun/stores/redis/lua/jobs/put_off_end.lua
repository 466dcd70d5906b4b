local id, attempt, state, seconds, if_due = unpack(step)
local job = find(id)
if not job or job[STATE] == 'running' or (job[END_DUE] or -1) < 0 then return false end
if job[ATTEMPT] ~= attempt or (job[STATE] ~= state and job[STATE] ~= 'expired') then return false end
if if_due and job[END_DUE] > now then return false end
job = cmsgpack.unpack(call('GET', under .. 'job:' .. id)) -- No script stores the state 'expired'.
job[END_DUE] = seconds < 0 and -1 or now + seconds
resave(job)
return true
