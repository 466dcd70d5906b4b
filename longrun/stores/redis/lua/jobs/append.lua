local id, attempt, first, size = unpack(step)
local job, chunks = find(id), under .. 'chunks:' .. id
local verdict = verdict_on(job, attempt)
if not job then return verdict end
local blob, takes = math.floor(first / 2 ^ 32), UNFINISHED[job[STATE]] -- As `StoredJob.takes`.
if verdict == 'lost' then
  takes = takes and blob == BLOB.LATE and (job[RESUME_WITHIN] or 0) > 0
else
  takes = takes or blob == BLOB.NOTES and job[STATE] ~= 'expired'
end
if not takes then return verdict end
local held = job[BLOB_BYTES] or 0
if held + size <= FEW_BYTES then go_on_if_full()
elseif held + size >= free_memory() then return false end -- Its fair share, as for an account.
for at = 3, #ARGV do
  local added = call('HSET', chunks, string.format('%d', first + at - 3), ARGV[at])
  held = held + added * math.max(#ARGV[at], 1)
end
job[BLOB_BYTES] = held
local ends_in = job[STATE] == 'running' and job[ALIVE_UNTIL] - lease_now or job[ENDED_AT] - now
outlive(chunks, ends_in + job[KEEP])
resave(job)
if job[WATCHED] then announce(id) end
return verdict
