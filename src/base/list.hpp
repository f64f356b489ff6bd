// A doubly linked list whose links lie in its elements, so that joining and leaving cannot fail.
#pragma once

#include "base/immovable.hpp"

namespace ucxvmm {

// An element has one of these bases for each kind of list that it can be on.
template <class Kind = void>
struct ListNode {
    ListNode* previous = nullptr;
    ListNode* next = nullptr;

    [[nodiscard]] bool linked() const { return next != nullptr; }

    void unlink() {
        if (linked()) {
            previous->next = next;
            next->previous = previous;
            next = nullptr;
        }
    }
};

template <class T, class Kind = void>
class List : Immovable {
  public:
    List() = default;

    [[nodiscard]] bool empty() const { return head_.next == &head_; }
    // These return null past either end.
    T* front() { return element(head_.next); }
    T* back() { return element(head_.previous); }
    T* after(ListNode<Kind>& node) { return element(node.next); }
    T* before(ListNode<Kind>& node) { return element(node.previous); }

    void push_back(ListNode<Kind>& node) {
        node = {head_.previous, &head_};
        head_.previous = head_.previous->next = &node;
    }

    T* pop_front() {
        if (empty()) {
            return nullptr;
        }
        ListNode<Kind>* first = head_.next;
        first->unlink();  // NOLINT(clang-analyzer-cplusplus.NewDelete): it loses track of the head
        return static_cast<T*>(first);
    }

    // Takes all that the other has. This one must be empty.
    void take(List& other) {
        if (!other.empty()) {
            head_ = other.head_;
            head_.previous->next = head_.next->previous = &head_;
            other.head_ = {&other.head_, &other.head_};
        }
    }

    template <class Wanted>
    T* find(Wanted wanted) {
        T* one = front();
        while (one != nullptr && !wanted(*one)) {
            one = after(*one);
        }
        return one;
    }

  private:
    T* element(ListNode<Kind>* node) { return node == &head_ ? nullptr : static_cast<T*>(node); }

    ListNode<Kind> head_{&head_, &head_};
};

}  // namespace ucxvmm
