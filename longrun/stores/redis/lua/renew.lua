-- A lease that has run out is renewed too, so long as nobody has acted on its lapse.
local packed = call('GET', under .. 'job:' .. ARGV[2])
local job = packed and packed ~= '' and cmsgpack.unpack(packed)
if job and job[STATE] == 'interrupted' then
  job = find(job[ID])
  if job and job[STATE] == 'interrupted' then
    job[ENDED] = now
    local keep, life = job[KEEP], job[KEEP] + job[REMEMBER]
    resave(job)
    call('ZADD', under .. 'expiry', now + keep, answer_entry(job))
    for _, name in ipairs({ 'answer:' .. job[ID], 'expiry', 'listed' }) do
      outlive(under .. name, keep)
    end
    outlive(under .. 'job:' .. job[ID], life)
    if holds_key(job) then outlive(under .. 'key:' .. job[KEY], life) end
  end
end
if not job or job[STATE] ~= 'running' then return false end
job[PROGRESS] = ARGV[3]
save_running(job, tonumber(ARGV[4]))
return job[STOP]
