package schedule

// A heap yields its values in ascending order of key. Unlike container/heap it
// boxes nothing, which matters at one push and pop for each record.
type heap[T any] []keyed[T]

type keyed[T any] struct {
	key   int64
	value T
}

func (h *heap[T]) push(key int64, v T) {
	s := *h
	s = append(s, keyed[T]{key, v})
	for i := len(s) - 1; i > 0; {
		parent := (i - 1) / 2
		if s[parent].key <= s[i].key {
			break
		}
		s[parent], s[i] = s[i], s[parent]
		i = parent
	}
	*h = s
}

func (h *heap[T]) pop() T {
	s := *h
	top, last := s[0].value, len(s)-1
	s[0], s[last] = s[last], keyed[T]{}
	s = s[:last]
	for i := 0; ; {
		child := 2*i + 1
		if child+1 < last && s[child+1].key < s[child].key {
			child++
		}
		if child >= last || s[i].key <= s[child].key {
			break
		}
		s[i], s[child] = s[child], s[i]
		i = child
	}
	*h = s
	return top
}

// remove takes out the values that match.
func (h *heap[T]) remove(match func(T) bool) {
	all := *h
	*h = nil
	for _, k := range all {
		if !match(k.value) {
			h.push(k.key, k.value)
		}
	}
}

// A pool recycles values, so that steady running allocates none.
type pool[T any] []*T

func (p *pool[T]) get() *T {
	s := *p
	if len(s) == 0 {
		return new(T)
	}
	*p = s[:len(s)-1]
	return s[len(s)-1]
}

func (p *pool[T]) put(v *T) { *p = append(*p, v) }
