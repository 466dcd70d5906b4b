-- What every script about jobs begins with. This is format 1.
--
-- KEYS[1] is "<namespace>:1:{<account>}:", and under it lie:
--   job:<id>        the job, as a MessagePack array of the fields below; "" once withdrawn
--   answer:<id>     its answer, while it is kept; chunks:<id> is a hash of a large body's pieces
--   key:<key>       the id of the job that holds an idempotency key
--   running:<kind>  credential .. fingerprint .. id, by the end of the lease
--   listed          the ids of running and kept jobs, by position
--   lru, expiry     id .. size of each kept answer, by last use and by the end of its keep
--   size            the size of the kept answers in all
local ID, KIND, CREDENTIAL, KEY, FINGERPRINT, KEEP, REMEMBER = 1, 2, 4, 5, 6, 8, 9
local STATE, PROGRESS, STOP, POSITION, STARTED, ENDED = 10, 11, 12, 13, 14, 15
local LEASE, WATCHED, SIZE = 16, 17, 18

local call, under = redis.call, KEYS[1]
local time = call('TIME')
local tick = time[1] * 1000000 + time[2]
local order = string.format('%d', tick) -- Redis takes a microsecond to format a number itself.
-- A test may bring its own clocks. The server's expiry then only cleans up, a day late.
local now, lease_now, slack = tick / 1000000, tick / 1000000, 1
if ARGV[1] ~= '' then
  local own_now, own_lease_now = cmsgpack.unpack(ARGV[1])
  now, lease_now, slack = own_now, own_lease_now or lease_now, 86400
end

local function ttl(seconds)
  return string.format('%d', (math.max(seconds, 0) + slack) * 1000)
end

local function outlive(key, seconds)
  if call('PTTL', key) < (seconds + slack) * 1000 then call('PEXPIRE', key, ttl(seconds * 1.1)) end
end

local function is_unfinished(state)
  return STATE_IS_UNFINISHED
end

local function running_entry(job)
  return under .. 'running:' .. job[KIND], job[CREDENTIAL] .. job[FINGERPRINT] .. job[ID]
end

local function answer_entry(job)
  return string.format('%s%d', job[ID], job[SIZE])
end

local function announce(id)
  call('PUBLISH', string.match(under, '^[^{]*') .. 'news', id)
end

local function resave(job)
  call('SET', under .. 'job:' .. job[ID], cmsgpack.pack(job), 'KEEPTTL')
end

local function holds_key(job)
  return job[KEY] ~= '' and call('GET', under .. 'key:' .. job[KEY]) == job[ID]
end

-- Saves a running job under a new lease. Should that lapse, the job must still be remembered.
local function save_running(job, lease)
  job[LEASE] = lease_now + lease
  local life = lease + job[KEEP] + job[REMEMBER]
  local running, entry = running_entry(job)
  call('SET', under .. 'job:' .. job[ID], cmsgpack.pack(job), 'PX', ttl(life))
  if job[KEY] ~= '' then call('SET', under .. 'key:' .. job[KEY], job[ID], 'PX', ttl(life)) end
  call('ZADD', running, job[LEASE], entry)
  outlive(running, life)
  outlive(under .. 'listed', lease + job[KEEP])
end

local function drop_answer(entry)
  local id = string.sub(entry, 1, 32)
  call('ZREM', under .. 'expiry', entry)
  call('ZREM', under .. 'listed', id)
  call('UNLINK', under .. 'answer:' .. id, under .. 'chunks:' .. id)
  if call('ZREM', under .. 'lru', entry) == 1 then
    local left = call('DECRBY', under .. 'size', string.sub(entry, 33))
    if left <= 0 then call('DEL', under .. 'size') end
  end
end

-- Returns a job as time has left it, or nil if it is unknown or forgotten.
local function find(id)
  local packed = call('GET', under .. 'job:' .. id)
  if not packed or packed == '' then return nil, packed end
  local job = cmsgpack.unpack(packed)
  if job[STATE] == 'running' then
    if lease_now < job[LEASE] then return job end
    job[STATE], job[ENDED] = 'interrupted', math.max(job[STARTED], now - (lease_now - job[LEASE]))
    local left = job[ENDED] + job[KEEP] - now
    call('SET', under .. 'answer:' .. id, cmsgpack.pack(nil), 'PX', ttl(left))
    call('ZADD', under .. 'expiry', job[ENDED] + job[KEEP], answer_entry(job))
    outlive(under .. 'expiry', left)
    call('ZREM', running_entry(job))
    resave(job)
  end
  local expires = job[ENDED] + job[KEEP]
  local is_kept = call('EXISTS', under .. 'answer:' .. id) == 1
  if is_kept and now >= expires then drop_answer(answer_entry(job)) end
  if now >= expires + job[REMEMBER] then return nil end
  if now >= expires or not is_kept then job[STATE], job[PROGRESS] = 'expired', '' end
  return job
end

local function seen(job, with_answer, refresh_on_use)
  local answer = false
  if with_answer and job[STATE] ~= 'running' and job[STATE] ~= 'expired' then
    answer = call('GET', under .. 'answer:' .. job[ID])
    if refresh_on_use == '1' then -- A server that is full refuses this, and must still answer.
      redis.pcall('ZADD', under .. 'lru', 'XX', order, answer_entry(job))
    end
  end
  return { cmsgpack.pack({ job, now, lease_now }), answer }
end
