// Global, shared and local arrays are all a Span, so one device function serves them all.
template <class T> struct Span {
  T* items;
  long long length;
  __device__ __forceinline__ T read(long long index) const { return items[index]; }
  __device__ __forceinline__ void write(long long index, T value) const { items[index] = value; }
  __device__ __forceinline__ T* atomic(long long index) const { return items + index; }
  __device__ __forceinline__ Span slice(long long start, long long stop) const {
    return {items + start, stop - start};
  }
};

// `Site` makes each use in the source an array of its own.
template <class T, int Length, int Site> __device__ __forceinline__ Span<T> shared_array() {
  __shared__ T items[Length];
  return {items, Length};
}

template <class T, int Length> __device__ __forceinline__ Span<T> local_array(T (&items)[Length]) {
  return {items, Length};
}

extern __shared__ __align__(16) unsigned char dynamic_bytes[];
template <class T> __device__ __forceinline__ Span<T> dynamic_shared(int offset, int length) {
  return {reinterpret_cast<T*>(dynamic_bytes + offset), length};
}
