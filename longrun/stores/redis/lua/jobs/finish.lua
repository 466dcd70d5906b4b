-- It gives a verdict, or the job's record and then that of each job whose answer it evicted.
local id, attempt, state, progress, size, erased, frees_key, most_answers, most_size, lease,
  note_number = unpack(step)
local lru, expiry, total = under .. 'lru', under .. 'expiry', under .. 'size'
local job = find(id)
local verdict = verdict_on(job, attempt)
if verdict == 'unknown' or verdict == 'lost' then return verdict end
if not is_unfinished(job) or state == job[STATE] then return { call('GET', under .. 'job:' .. id) } end

-- A removal goes first, so that even a full server takes the answer.
call('ZREM', running_entry(job))
if job[STATE] ~= 'running' then call('ZREM', expiry, answer_entry(job)) end
local keep, life, chunks = job[KEEP], ttl(job[KEEP] + job[REMEMBER]), under .. 'chunks:' .. id
call('SET', under .. 'answer:' .. id, ARGV[3], 'PX', ttl(keep))
if has_pieces(job) then erase(job, erased) end
move_origin(job)
if note_number then put_note(job, note_number, ARGV[4]) end
if has_pieces(job) then call('PEXPIRE', chunks, ttl(keep)) end
if frees_key then
  call('DEL', under .. 'key:' .. job[KEY])
  job[KEY] = ''
end
if job[KEY] ~= '' then call('PEXPIRE', under .. 'key:' .. job[KEY], life) end
if job[HAS_ON_END] then job[END_DUE] = now + lease end
job[STATE], job[PROGRESS], job[ENDED], job[SIZE] = state, progress, now, size
local records = { cmsgpack.pack(job) }
call('SET', under .. 'job:' .. id, records[1], 'PX', life)
if job[WATCHED] then announce(id) end

drop_expired_answers()
call('ZADD', lru, order, answer_entry(job))
call('ZADD', expiry, now + keep, answer_entry(job))
local answers = call('ZCARD', lru)
if answers == 1 then call('DEL', total) end
local kept_size = call('INCRBY', total, string.format('%d', size))
-- The indexes are all there for as long as one answer is, and none expires before `total`.
if call('PTTL', total) < (keep + slack) * 1000 then
  call('PEXPIRE', total, ttl(keep * 1.1))
  for _, index in ipairs({ lru, expiry, under .. 'listed' }) do outlive(index, keep * 1.1) end
end

while answers > most_answers or (kept_size > most_size and answers > 1) do
  local oldest = call('ZRANGE', lru, 0, 0)[1]
  drop_answer(oldest)
  answers, kept_size = answers - 1, kept_size - string.sub(oldest, 33)
  records[#records + 1] = call('GET', under .. 'job:' .. string.sub(oldest, 1, 32))
end
return records
