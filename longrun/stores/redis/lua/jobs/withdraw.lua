local id, marked_for = unpack(step)
local job = find(id)
if job and not (UNFINISHED[job[STATE]] and verdict_on(job, 1) ~= 'lost') then return end
go_on_if_full()
-- The mark turns away a copy of the claim that is still on its way.
call('SET', under .. 'job:' .. id, '', 'PX', ttl(marked_for))
if job then
  if holds_key(job) then call('DEL', under .. 'key:' .. job[KEY]) end
  call('ZREM', running_entry(job))
  drop_answer(answer_entry(job))
  announce(id)
end
