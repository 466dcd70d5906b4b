local id, first, most = unpack(step)
local job, pieces = find(id), {}
while job and job[STATE] ~= 'expired' and #pieces < most do
  local piece = call('HGET', under .. 'chunks:' .. id, string.format('%d', first + #pieces))
  if not piece then break end
  pieces[#pieces + 1] = piece
end
return pieces
