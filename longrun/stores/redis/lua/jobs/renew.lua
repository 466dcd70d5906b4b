local id, attempt, progress, lease = unpack(step)
local job = find(id, true) -- A lease that has run out is renewed too, unless another step saw that.
local verdict = verdict_on(job, attempt)
if not job or verdict == 'lost' then return verdict end
if job[STATE] == 'running' then
  job[PROGRESS] = progress
  go_on_if_full()
  keep_origin(id, save_running(job, lease))
elseif job[STATE] == 'interrupted' then
  job[ENDED_AT] = now
  resave(job)
  keep_origin(id, job[KEEP])
  call('ZADD', under .. 'expiry', now + job[KEEP], answer_entry(job))
  for _, name in ipairs({ 'answer:' .. id, 'chunks:' .. id, 'expiry', 'listed' }) do
    outlive(under .. name, job[KEEP])
  end
  outlive(under .. 'job:' .. id, job[KEEP] + job[REMEMBER])
  if holds_key(job) then outlive(under .. 'key:' .. job[KEY], job[KEEP] + job[REMEMBER]) end
end
return job[STATE] == 'running' and verdict or 'ended'
