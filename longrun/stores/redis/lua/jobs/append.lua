local id, attempt, first, size = unpack(step)
local job, chunks = find(id), under .. 'chunks:' .. id
local verdict = verdict_on(job, attempt)
if not job or verdict == 'lost' or not is_unfinished(job) then return verdict end
job[BLOB_BYTES] = (job[BLOB_BYTES] or 0) + size + 1 -- An empty piece is a piece too.
if job[BLOB_BYTES] <= FEW_BYTES then go_on_if_full()
elseif job[BLOB_BYTES] >= free_memory() then return false end
for at = 3, #ARGV do call('HSET', chunks, string.format('%d', first + at - 3), ARGV[at]) end
outlive(chunks, math.max(job[ALIVE_UNTIL] - lease_now, 0) + job[KEEP])
resave(job)
if job[WATCHED] then announce(id) end
return verdict
