-- A lease that has run out is renewed too, so long as nobody has acted on its lapse.
local packed = call('GET', under .. 'job:' .. ARGV[2])
local job = packed and packed ~= '' and cmsgpack.unpack(packed)
if not job or job[STATE] ~= 'running' then return false end
job[PROGRESS] = ARGV[3]
save_running(job, tonumber(ARGV[4]))
return job[STOP]
